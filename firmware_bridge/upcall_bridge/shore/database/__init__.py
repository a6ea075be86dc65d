"""The shore service's database: raw payloads, and the tables that are decoded from them."""
