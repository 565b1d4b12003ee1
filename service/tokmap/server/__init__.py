"""The HTTP service. Its main process, called the front, accepts connections and answers quick requests.

Workers are forked processes that run the slower requests, one at a time. Deputies are forked processes that
answer quick requests on other cores under load. README.md in this folder says how they work together.
"""
