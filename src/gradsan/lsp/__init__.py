"""`gradsan lsp`: the findings of `gradsan check`, in an editor."""
