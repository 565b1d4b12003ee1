apiVersion: v2
name: tokmap-monitoring
description: Alert rules, a Grafana dashboard and scraping of sidecars, once for all of a cluster's tokmap servers
version: 0.1.0
