module aks-parser

go 1.26.0

require (
	github.com/Azure/agentbaker/aks-node-controller v0.20261210.0
	google.golang.org/protobuf v1.36.12
)

require github.com/Masterminds/semver/v3 v3.5.0 // indirect
