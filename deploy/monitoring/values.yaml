# The labels that your Prometheus selects rules and monitors by, such as {release: kube-prometheus-stack}.
labels: {}
# The labels that Grafana finds dashboards by.
dashboardLabels:
  grafana_dashboard: "1"
interval: 15s
