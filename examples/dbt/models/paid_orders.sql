{{ config(materialized='view') }}

select id, customer_id, cents
from {{ source('raw', 'orders') }}
where status = 'paid'
