apiVersion: v2
name: tokmap
description: A tokenization service, as a Deployment behind a Service
version: 0.2.0
kubeVersion: ">=1.25.0-0"
