"""The groups of features that describe each candidate of a shortlist.

Every function returns a list of tensors that broadcast to `[query_count, shortlist_size]`. A stored
reranker depends on their definitions and their order.
"""
