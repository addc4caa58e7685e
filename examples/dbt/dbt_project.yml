name: shop
profile: shop

flags:
  send_anonymous_usage_stats: false

seeds:
  +schema: raw

models:
  +persist_docs:
    relation: true
    columns: true

vars:
  # What a blue/green deployment builds anew and swaps.
  deployment:
    local:
      clusters: [shop]
      schemas: [shop]
