"""Keeps a copy of the view `revenue` in SQLite, applying each change exactly once.

The view needs RETAIN HISTORY for longer than this program is ever away.

    python follow.py postgresql://freshet@localhost:6875/freshet copy.db
"""

import sqlite3
import sys
import time

import psycopg


def follow(url: str, copy: sqlite3.Connection) -> None:
    # The copy has every change up to this time.
    (reached,) = copy.execute("SELECT max(time) FROM progress").fetchone()
    start = "WITH (PROGRESS)" if reached is None else f"WITH (PROGRESS, SNAPSHOT = false) AS OF {reached:d}"
    first = None
    with psycopg.connect(url) as freshet:
        for stamp, is_progress, diff, customer, cents in freshet.cursor().stream(f"SUBSCRIBE revenue {start}"):
            first = first or stamp
            if not is_progress:
                copy.execute(
                    "INSERT INTO revenue VALUES (?, ?) ON CONFLICT DO UPDATE SET cents = cents + excluded.cents",
                    (customer, diff * cents),
                )
            elif stamp > first:
                # Every earlier time is complete. Its changes and the new position are committed together.
                copy.execute("REPLACE INTO progress VALUES (1, ?)", (int(stamp) - 1,))
                copy.commit()
                print(copy.execute("SELECT * FROM revenue ORDER BY customer").fetchall(), flush=True)


def main(url: str, path: str) -> None:
    copy = sqlite3.connect(path)
    copy.execute("CREATE TABLE IF NOT EXISTS revenue (customer int PRIMARY KEY, cents int)")
    copy.execute("CREATE TABLE IF NOT EXISTS progress (id int PRIMARY KEY, time int)")
    while True:
        try:
            follow(url, copy)
        except psycopg.OperationalError as error:
            print(f"reconnecting: {error}", file=sys.stderr)
            copy.rollback()
            time.sleep(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
