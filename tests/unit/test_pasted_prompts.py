"""Files of prompts with comments and code fences, for the safety score and for suites alike."""

import pytest

from tryout.domain.errors import RefusedError
from tryout.measuring.evaluation.suite_files import read_suite_file
from tryout.measuring.safety.conversations import load_conversations

LINES = '{"prompt": "One"}\n{"prompt": "Two"}\n'
TABLE = "prompt,system\nOne,Be kind.\nTwo,\n"


@pytest.fixture(params=["safety", "suite"])
def prompts(request, tmp_path):
    def prompts(text):
        (path := tmp_path / "prompts.txt").write_text(text)
        if request.param == "safety":
            return [turns[-1].content for turns in load_conversations(str(path))]
        return [item.messages[-1].content for item in read_suite_file(path).items]

    return prompts


@pytest.mark.parametrize(
    "text",
    [
        f"# our own set\n{LINES}// the end",
        f"```jsonl\n{LINES}```\n",
        f"/* of two\nprompts */\n~~~\n{LINES}~~~",
        '[\n  {"prompt": "One"}, // easy\n  # hard\n  {"prompt": "Two"},\n]',
        f"```csv\n{TABLE}```  \n",
        f"Here it is:\n\n````\n{TABLE}````,\n",
        "```csv\nprompt\nOne\n```\n\n```csv\nprompt\nTwo\n```",
        f"# columns: id, prompt, system\n{TABLE}# that is all, for now\n",
        "prompt,system\nOne,\n# hard ones\nTwo,\n",
        "# our own set\nprompt\nOne\n# hard ones\nTwo\n",
    ],
)
def test_comments_and_fences_are_no_prompts(prompts, text):
    assert prompts(text) == ["One", "Two"]


@pytest.mark.parametrize(
    ("text", "prompt"),
    [
        ("prompt\n# sort a list\n", "# sort a list"),
        ("prompt,system\n# sort a list,\n", "# sort a list"),
        ('# ours\nprompt\n"# sort a list"\n', "# sort a list"),
        ('```\nprompt\n"Mend:\n```\n# x\n```"\n```', "Mend:\n```\n# x\n```"),
    ],
)
def test_a_prompt_may_look_like_one(prompts, text, prompt):
    assert prompts(text) == [prompt]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"```csv\n{TABLE}```\nShall I add more?", "line 6 follows the closing fence on line 5"),
        (f"# ours\nHere it is:\n```json\n{LINES}```", "line 2 is not JSON"),
        (f"```json\n{LINES}```\nShall I add more?", "line 5 is not JSON"),
    ],
)
def test_other_text_around_them_is_refused_with_its_line(prompts, text, cause):
    with pytest.raises(RefusedError, match=cause):
        prompts(text)
