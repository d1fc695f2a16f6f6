apiVersion: v2
name: joiner
description: Joiner's forwarder, its CRDs, and the roles of the forwarder and the functions
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
