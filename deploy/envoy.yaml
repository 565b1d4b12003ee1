# One address for an engine and its tokmap: routes that only tokenize go to tokmap, and the rest to the engine.
# Give this address to a router that asks the engine itself for ids, such as vllm-router.
#
#   envoy --config-path deploy/envoy.yaml
static_resources:
  listeners:
    - address:
        socket_address: {address: 0.0.0.0, port_value: 8080}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: inference
                route_config:
                  virtual_hosts:
                    - name: inference
                      domains: ["*"]
                      routes:
                        - match:
                            safe_regex: {regex: "(/v1)?/(de)?tokenize|/v1/.+/(render|count_tokens|input_tokens)"}
                          # As long as a request may wait and then run in tokmap.
                          route: {cluster: tokmap, timeout: 60s}
                        - match: {prefix: /}
                          route: {cluster: engine, timeout: 0s}
                http_filters:
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: tokmap
      load_assignment:
        cluster_name: tokmap
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8100}}}
    - name: engine
      load_assignment:
        cluster_name: engine
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8000}}}
