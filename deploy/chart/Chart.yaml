apiVersion: v2
name: freshrl
description: One freshrl run - actors, a learner, an FNN trainer and the labeling page
version: 0.6.0
appVersion: 0.6.0
kubeVersion: ">=1.29.0-0"
