version: 2

# The seeds stand for tables that an application writes. As sources they stay in place during a deployment.
sources:
  - name: raw
    schema: shop_raw
    tables:
      - name: customers
      - name: orders

models:
  - name: paid_orders
    description: The orders that count.
    config:
      contract:
        enforced: true
    columns:
      - name: id
        data_type: integer
        data_tests: [unique]
      - name: customer_id
        data_type: integer
        data_tests: [not_null]
      - name: cents
        data_type: integer

  - name: revenue
    description: What each customer has paid.
    columns:
      - name: customer_id
        description: The key of the index.
        data_tests:
          - unique:
              config:
                # The failures become a materialized view, so the test goes on after dbt has ended.
                store_failures: true
