apiVersion: v2
name: landfall
description: Runs Terraform from pull requests
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
