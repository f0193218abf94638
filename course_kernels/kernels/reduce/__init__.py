"""`ck.reduce`: operators say what to compute, and mappings say which thread reads what."""
