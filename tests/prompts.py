def chat_tokens(runtime, messages):
    """The prompt that the model's template writes, with none of a request's checks or defaults."""
    return runtime.tokenizer.encode_verbatim(runtime.template.render(messages))
