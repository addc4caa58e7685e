shop:
  target: local
  outputs:
    local:
      type: materialize
      host: "{{ env_var('PGHOST', '127.0.0.1') }}"
      port: "{{ env_var('PGPORT', '6875') | int }}"
      user: "{{ env_var('PGUSER', 'freshet') }}"
      password: "{{ env_var('PGPASSWORD', '') }}"
      database: freshet
      schema: shop
      cluster: shop
      threads: 2
