# The run's name on the servers. Default: the release's name.
run: ""
# bowling, skiing or a Gymnasium id. gameFile, the text of an environment's TOML file, overrides it.
game: bowling
gameFile: ""
# The keys of `freshrl run --set`, such as learner.n_step: 3. They are immutable once the run exists.
settings: {}

# Built from deploy/Dockerfile. Tags are VERSION-cpu, VERSION-cuda and VERSION-labeling.
image:
  repository: freshrl
  version: ""
  pullSecrets: []

# External RabbitMQ, S3 and PostgreSQL.
servers:
  # A Secret with FRESHRL_BUS and FRESHRL_DATABASE, and with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY unless
  # `serviceAccount` has a role.
  secret: ""
  store: s3://freshrl
  s3Endpoint: https://s3.amazonaws.com
  # The bucket's region. Default: AWS_REGION if the cloud sets it, or else the region that the server reports.
  s3Region: ""
  # A Secret whose ca.crt signed the servers' certificates, if they use a private CA.
  caSecret: ""

# The services' identity. For an IAM role on EKS, annotate it with eks.amazonaws.com/role-arn, or use Pod Identity.
serviceAccount:
  create: true
  # Default: RELEASE-freshrl, or with `create: false` the namespace's default.
  name: ""
  annotations: {}

# An alternative to `servers`: one small replica of each server, without TLS or backups.
trial:
  enabled: false
  # 8 or more letters and digits. Default: random, and kept in the cluster. Required by `helm template`.
  password: ""
  storage: 10Gi
  images:
    rabbitmq: rabbitmq:4.4
    minio: pgsty/silo:RELEASE.2026-11-12T00-00-00Z
    postgres: postgres:18

# Liveness timeout of a service's main loop. It must exceed the time to step all of one actor's environments once.
hungSeconds: 180

actor:
  replicas: 1
  resources: { requests: { cpu: "1", memory: 1Gi }, limits: { memory: 3Gi } }
  # Needs KEDA, and a Prometheus that scrapes the pods and labels their series with `namespace` and `pod`.
  autoscaling: { enabled: false, maxReplicas: 16, prometheus: "" }
# Deployed if the setting labeling.feedback has takeover. Each replica serves one person at a time.
interactiveActor:
  replicas: 1
  resources: { requests: { cpu: "1", memory: 1Gi }, limits: { memory: 2Gi } }
learner:
  gpu: false
  resources: { requests: { cpu: "2", memory: 2Gi }, limits: { cpu: "2", memory: 4Gi } }
fnnTrainer:
  # Like learner.gpu, it requests one NVIDIA GPU. The service exits if PyTorch cannot use it.
  gpu: false
  resources: { requests: { cpu: "1", memory: 1Gi }, limits: { memory: 3Gi } }
labeling:
  replicas: 2
  resources: { requests: { cpu: 500m, memory: 256Mi }, limits: { memory: 1Gi } }
  autoscaling: { enabled: false, maxReplicas: 6, cpuPercent: 70 }
  # Proxies whose X-Forwarded-For header is trusted. Invalid tokens are rate-limited by client address, so without
  # this all clients would share the proxy's limit.
  trustedProxies: 10.0.0.0/8,172.16.0.0/12,192.168.0.0/16

# With `name`, a Job runs a study beside the run: the text of its TOML `file`, or else the built-in study of that name.
study:
  name: ""
  file: ""
  # Pods, each of which runs its share of the study's runs in turn.
  shards: 4
  resources: { requests: { cpu: "2", memory: 4Gi }, limits: { cpu: "2", memory: 8Gi } }

# Links are credentials, so an Ingress always has TLS.
ingress:
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

# For Prometheus Operator.
podMonitor:
  # true, false, or auto: if the cluster has the PodMonitor resource.
  enabled: auto
  # To match Prometheus's podMonitorSelector. kube-prometheus-stack requires `release: ITS_RELEASE_NAME`.
  labels: {}

networkPolicy:
  enabled: true
  monitoringNamespace: monitoring
