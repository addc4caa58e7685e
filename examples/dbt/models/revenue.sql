{{ config(materialized='materialized_view', indexes=[{'columns': ['customer_id']}]) }}

select c.id as customer_id, c.name, sum(o.cents) as cents
from {{ ref('paid_orders') }} as o
join {{ source('raw', 'customers') }} as c on c.id = o.customer_id
group by c.id, c.name
