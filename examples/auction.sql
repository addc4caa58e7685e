-- Live data with nothing installed: an auction opens every second, and stays open for ten.

CREATE SOURCE house FROM LOAD GENERATOR AUCTION (TICK INTERVAL '1s') FOR ALL TABLES;

CREATE MATERIALIZED VIEW leading_bids AS
SELECT DISTINCT ON (a.id) a.id AS auction_id, a.item, u.name AS bidder, b.amount
FROM auctions a JOIN bids b ON b.auction_id = a.id JOIN users u ON u.id = b.buyer
WHERE mz_now() < a.end_time
ORDER BY a.id, b.amount DESC;
