"""LangChain's classes for Ollama."""

from typing import Literal

import numpy as np
from langchain_core.messages import AIMessage, ToolMessage
from langchain_ollama import ChatOllama, OllamaEmbeddings, OllamaLLM
from pydantic import BaseModel

from tests.server.routes.test_ollama import MODEL, server  # noqa: F401 (a fixture)
from tests.server.tooling import CAPITAL, EXAMPLE, PARIS, QUESTION, TOOLS


class Capital(BaseModel):
    city: Literal["Oslo", "Paris"]


def pointed_at(http):
    return {
        "base_url": str(http.base_url),
        "validate_model_on_init": True,
        "client_kwargs": {"trust_env": False},
    }


def test_the_chat_model_answers_streams_fills_a_class_and_calls_tools(server):  # noqa: F811
    chat = ChatOllama(model=MODEL, temperature=0, num_ctx=2048, **pointed_at(server))
    answer = chat.invoke(CAPITAL)
    assert "Paris" in answer.content
    assert answer.usage_metadata["input_tokens"] > answer.usage_metadata["output_tokens"] > 0
    assert "".join(chunk.content for chunk in chat.stream(CAPITAL)) == answer.content
    assert chat.with_structured_output(Capital).invoke(CAPITAL) == Capital(city="Paris")

    question, cities, summary = EXAMPLE
    calls = [{"name": "weather", "args": {"city": city}, "id": city} for city in cities]
    results = [ToolMessage("cold", tool_call_id=city) for city in cities]
    history = [question, AIMessage("", tool_calls=calls), *results, AIMessage(summary), QUESTION]
    call = chat.bind_tools(TOOLS).invoke(history).tool_calls[0]
    assert (call["name"], call["args"]) == ("weather", PARIS)


def test_the_plain_model_and_the_embedder(server):  # noqa: F811
    model = OllamaLLM(model="smollm2-135m", temperature=0, **pointed_at(server))
    assert model.invoke(CAPITAL, stop=[" is"]) == "The capital of France"
    embedder = OllamaEmbeddings(model="all-minilm", **pointed_at(server))
    documents = embedder.embed_documents(["Bread needs yeast.", "Paris is in France."])
    assert np.argmax(np.dot(documents, embedder.embed_query(CAPITAL))) == 1
