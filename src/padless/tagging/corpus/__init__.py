"""From sentences to the arrays that batches are made of: corpus, vocabulary and encoding."""
