"""An inference engine in the manner of vLLM, small enough to read in an afternoon.

Read it in this order:

    job, blocks             a sequence as counts of tokens, and the paged KV memory that it holds
    policies, queueing      who may join the batch, and who is next
    scheduler               which tokens of which sequences the next step reads
    model, kernels/         one forward pass over those tokens
    sampler                 from logits to the next token
    sequence, engine        the loop that joins them all

Then the extras, each of which stands alone: speculation, grammar, adapters and experts.
The first three rows use no tensors, and so the cluster simulator runs the very same code.
"""
