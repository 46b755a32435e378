import pytest

from byheart.retrieval.queries import Query, of_field, of_prompt


@pytest.mark.parametrize(
    ("prompt", "questions"),
    [
        ("what is the dress code", ["what is the dress code"]),
        ("Is lunch free? Answer yes or no.", ["Is lunch free?"]),
        ("In one sentence, who pays for travel?", ["who pays for travel?"]),
        ("who pays for travel answer in one short sentence", ["who pays for travel"]),
        ("Can you tell me who pays for travel, please?", ["who pays for travel?"]),
        ("Answer from the text.\n\n\n\nQuestion: Who pays\nfor travel?\nAnswer:", ["Who pays for travel?"]),
        ("If I resign, when am I paid?", ["If I resign, when am I paid?"]),
        ("The fee is due when?", ["The fee is due when?"]),
        ("Who mapped the St. Johns River?", ["Who mapped the St. Johns River?"]),
        ("How long do I have to respond to a claim?", ["How long do I have to respond to a claim?"]),
        ("Is lunch free? Who cooks it?", ["Is lunch free?", "Who cooks it?"]),
        ("My dog is ill. Who pays?", ["Who pays?", "My dog is ill. Who pays?"]),
    ],
)
def test_a_prompts_questions_are_found_without_its_instructions(prompt, questions):
    assert of_prompt(prompt) == [Query(question, "question") for question in questions]


@pytest.mark.parametrize(
    "prompt",
    [
        "",
        "???",
        "Summarise this.",
        "notice period",
        "What is this document about?",
        "What are the main points?",
        "What does section 5 say?",
        "Who are the parties?",
        "Is this lease fair?",
        "Can you write a poem on it?",
        "List the holidays. Is there a gym?",
        "Give the rent. When in doubt, say unknown.",
        "Do not guess.",
        "Was ist Force Majeure?",
        "Is het contract opzegbaar?",
        "Wie oft reist Doctor Who?",
        "誰が払いますか?",
        "Who pays? " * 200,
    ],
    ids=lambda prompt: prompt[:30],
)
def test_anything_else_gives_no_query(prompt):
    assert of_prompt(prompt) == []


@pytest.mark.parametrize(
    ("field", "wordings"),
    [
        (["notice_days"], ["notice days"]),
        (["noticeDays", "time to quit"], ["notice Days: time to quit", "notice Days"]),
        (["value", "Is rent due?"], ["value: Is rent due?", "Is rent due?"]),
        (["effective_date"], []),
        (["short_summary"], []),
        (["mood", "the tone of the letter"], []),
    ],
)
def test_a_fields_wordings(field, wordings):
    assert [query.text for query in of_field(*field)] == wordings
