use tokio_postgres::{Error, NoTls};

pub async fn total(url: &str) -> Result<String, Error> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    client.execute("INSERT INTO orders (customer_id, amount) VALUES ($1, 19.99)", &[&7]).await?;
    Ok(client.query_one("SELECT total::text FROM revenue WHERE customer_id = $1", &[&7]).await?.get(0))
}
