#!/bin/sh
# sh examples/curl.sh http://localhost:8000
set -eu
url=$1

post() {
  path=$1
  shift
  curl --silent --show-error --fail-with-body --write-out '\n' "$url$path" "$@"
}

post /encode --data '{"text": "Hello, world", "return": ["tokens", "offsets"]}'
post /encode/batch --data '{"texts": ["Hello", "Hello, world"], "truncate": 2}'
post /decode --data '{"ids": [15496, 11, 995]}'
# A file as it is, with no JSON to escape.
post /count --header 'Content-Type: text/plain' --data-binary "@$0"
