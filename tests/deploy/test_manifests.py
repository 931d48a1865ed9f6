"""Validates the chart against a real Kubernetes API server, and the Compose file with Compose."""

import secrets
import ssl

import httpx
import pytest

from local_servers import ServerProcess, find_free_port, write_tls_certificates
from polling import wait_until

EXTERNAL_SERVER_VALUES = {
    "servers": {"secret": "mine", "caSecret": "my-ca", "s3Region": "eu-west-1"},
    "serviceAccount": {"annotations": {"eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/freshrl"}},
    "gameFile": 'id = "ferry:Ferry-v0"\ninstructions = "{{ text }}: \\"stays\\" text"',
    "settings": {"learner.replay_steps": 1_000_000, "learner.update": "expected"},
    "learner": {"gpu": True, "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}]},
    "actor": {"autoscaling": {"enabled": True, "prometheus": "http://prometheus:9090"}},
    "labeling": {"autoscaling": {"enabled": True}},
    "study": {"name": "heads"},
    "ingress": {"host": "label.example.org", "className": "public"},
}


@pytest.fixture(scope="module")
def api_client(server_bin_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("kube")
    token = secrets.token_hex()
    etcd_port, peer_port, port = (find_free_port() for _ in range(3))
    write_tls_certificates(directory)
    (directory / "tokens").write_text(f"{token},test,1,system:masters")
    etcd_url, peer_url = f"http://127.0.0.1:{etcd_port}", f"http://127.0.0.1:{peer_port}"
    etcd_command = [
        "etcd",
        f"--listen-client-urls={etcd_url}",
        f"--advertise-client-urls={etcd_url}",
        f"--listen-peer-urls={peer_url}",
    ]
    api_server_command = f"""kube-apiserver --etcd-servers={etcd_url} --secure-port={port} --bind-address=127.0.0.1
        --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --token-auth-file=tokens --cert-dir=.
        --tls-cert-file=public.crt --tls-private-key-file=private.key --service-account-issuer=test
        --service-account-key-file=private.key --service-account-signing-key-file=private.key
        --service-cluster-ip-range=10.0.0.0/24 --disable-admission-plugins=ServiceAccount"""
    ssl_context = ssl.create_default_context(cafile=directory / "ca.crt")
    client = httpx.Client(
        base_url=f"https://127.0.0.1:{port}",
        headers={"Authorization": f"Bearer {token}"},
        verify=ssl_context,
        timeout=60,
    )
    with (
        ServerProcess(directory, etcd_port, etcd_command),
        ServerProcess(directory, port, api_server_command.split()),
        client,
    ):
        wait_until(lambda: client.get("/readyz").is_success)
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        client.post("/api/v1/namespaces", json={"metadata": {"name": "strict", "labels": labels}}).raise_for_status()
        client.helm_options = [
            "--dry-run=server",
            "--take-ownership",
            f"--kube-apiserver=https://127.0.0.1:{port}",
            f"--kube-token={token}",
            f"--kube-ca-file={directory / 'ca.crt'}",
        ]
        yield client


def create_dry_run(api_client, resource):
    plural = resource["kind"].lower().replace("policy", "policie").replace("ingress", "ingresse") + "s"
    api_root = "api" if resource["apiVersion"] == "v1" else "apis"
    path = f"/{api_root}/{resource['apiVersion']}/namespaces/strict/{plural}?dryRun=All&fieldValidation=Strict"
    return api_client.post(path, json=resource)


def build_pod(workload):
    """Return a Pod from the workload's template: Pod Security admission rejects pods, not workloads."""
    spec, claims = workload["spec"]["template"]["spec"], workload["spec"].get("volumeClaimTemplates", [])
    claim_volumes = [
        {"name": claim["metadata"]["name"], "persistentVolumeClaim": {"claimName": "c"}} for claim in claims
    ]
    spec = spec | {"volumes": spec.get("volumes", []) + claim_volumes}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": spec}


def test_restricted_namespace_accepts_the_chart(api_client, render_chart):
    trial_resources, external_resources = render_chart(trial={"enabled": True}), render_chart(**EXTERNAL_SERVER_VALUES)
    pods = [
        build_pod(resource)
        for resource in trial_resources + external_resources
        if "template" in resource.get("spec", {})
    ]
    assert len(pods) == 8 + 6
    for resource in trial_resources + external_resources + pods:
        if resource["kind"] != "ScaledObject":  # KEDA is not installed
            assert (response := create_dry_run(api_client, resource)).status_code == 201, response.text
    del pods[0]["spec"]["securityContext"]
    assert "violates PodSecurity" in create_dry_run(api_client, pods[0]).text


def test_values_are_passed_to_containers_unchanged(render_chart):
    resources = {
        (resource["kind"], resource["metadata"]["name"]): resource
        for resource in render_chart(**EXTERNAL_SERVER_VALUES)
    }
    [learner], [init] = (
        resources[key]["spec"]["template"]["spec"]["containers"]
        for key in (("Deployment", "demo-learner"), ("Job", "demo-init-1"))
    )
    assert learner["image"].endswith("-cuda") and learner["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert init["args"][-2:] == ["--set=learner.replay_steps=1000000", "--set=learner.update=expected"]
    assert resources["ConfigMap", "demo-game"]["data"]["game.toml"] == EXTERNAL_SERVER_VALUES["gameFile"]


def test_pods_get_the_role_and_the_region_and_require_a_requested_gpu(render_chart):
    resources = render_chart(**EXTERNAL_SERVER_VALUES)
    [account] = [resource["metadata"] for resource in resources if resource["kind"] == "ServiceAccount"]
    assert account["annotations"] == EXTERNAL_SERVER_VALUES["serviceAccount"]["annotations"]
    for workload in (resource for resource in resources if resource["kind"] in ("Deployment", "Job")):
        pod_spec = workload["spec"]["template"]["spec"]
        [container] = pod_spec["containers"]
        environment = {variable["name"]: variable["value"] for variable in container["env"]}
        assert (pod_spec["serviceAccountName"], environment["AWS_REGION"]) == (account["name"], "eu-west-1")
        assert environment.get("FRESHRL_DEVICE") == ("cuda" if container["name"] == "learner" else None)


def test_pod_monitor_selects_every_service_if_prometheus_operator_is_installed(render_chart):
    values = EXTERNAL_SERVER_VALUES | {"podMonitor": {"labels": {"release": "prometheus"}}}
    assert "PodMonitor" not in {resource["kind"] for resource in render_chart(**values)}
    resources = render_chart("--api-versions=monitoring.coreos.com/v1/PodMonitor", **values)
    [monitor] = [resource for resource in resources if resource["kind"] == "PodMonitor"]
    [endpoint] = monitor["spec"]["podMetricsEndpoints"]
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    for pod in (resource["spec"]["template"] for resource in resources if resource["kind"] == "Deployment"):
        assert monitor["spec"]["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
        assert {"name": endpoint["port"], "containerPort": 9750} in pod["spec"]["containers"][0]["ports"]


def test_trial_password_is_generated_once(api_client, render_chart):
    def render_secret(password=""):
        resources = render_chart(*api_client.helm_options, trial={"enabled": True, "password": password})
        return next(resource for resource in resources if resource["kind"] == "Secret")

    secret = render_secret()
    assert len(secret["stringData"]["AWS_SECRET_ACCESS_KEY"]) == 32
    api_client.post("/api/v1/namespaces/default/secrets", json=secret).raise_for_status()
    assert render_secret() == secret
    with pytest.raises(ValueError, match="differs from the password in Secret demo-trial"):
        render_secret("anotherpassword")


def test_rendering_without_a_cluster_is_repeatable(render_chart):
    assert render_chart(trial={"enabled": True}) == render_chart(trial={"enabled": True})


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        ({}, "set servers.secret"),
        ({"learner": {"replicas": 2}}, "replicas"),
        ({"actors": {}}, "actors"),
        ({"trial": {"enabled": True, "password": ""}}, "set trial.password"),
    ],
)
def test_invalid_values_are_named_in_the_error(render_chart, values, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        render_chart(**values)


def test_compose_requires_a_password_and_publishes_one_loopback_port(read_compose_services):
    with pytest.raises(ValueError, match="set FRESHRL_PASSWORD"):
        read_compose_services()
    ports = [
        port
        for service in read_compose_services(FRESHRL_PASSWORD="12345678").values()
        for port in service.get("ports", [])
    ]
    assert [(port["host_ip"], port["published"]) for port in ports] == [("127.0.0.1", "8750")]
