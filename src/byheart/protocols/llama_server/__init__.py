"""The routes that llama-server has beyond OpenAI's."""
