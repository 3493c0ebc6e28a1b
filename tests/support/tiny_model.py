"""A model that llama.cpp loads at once, and that writes "x" for ever."""

import gguf
import numpy as np


def write_tiny_model(path, window):
    """A real GGUF file of one empty layer, whose chat template has no place for tools."""
    tokens = [*gguf.vocab.bytes_to_unicode().values(), "ab", "<end>"]
    width = 32
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(window)
    writer.add_block_count(1)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(width)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_merges(["a b"])
    writer.add_bos_token_id(len(tokens) - 1)
    writer.add_eos_token_id(len(tokens) - 1)
    writer.add_chat_template("{% for message in messages %}{{ message.content }}\n{% endfor %}")
    # Every token looks alike but "x", which is longer and so always the likeliest.
    embeddings = np.ones((len(tokens), width), np.float32)
    embeddings[tokens.index("x")] = 2
    writer.add_tensor("token_embd.weight", embeddings)
    for norm in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{norm}.weight", np.ones(width, np.float32))
    for matrix in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{matrix}.weight", np.zeros((width, width), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
