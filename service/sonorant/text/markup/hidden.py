"""Blocks that no reader is meant to see: a model's reasoning, style sheets and comments.

Each hides what it holds only if it is closed. Otherwise its opening is ordinary text.
"""

from sonorant.text.markup.forms import Form

REASONING_TAGS = "think thinking thought thoughts reasoning seed:think"
CODE_SPAN = r"(?<![\w.])`"
"""After this, or before the word "tag", a tag is only being talked about."""

FORMS = (
    Form("<", rf"""(?i) (?<!{CODE_SPAN})
         < (?| (?P<name>think)(?:ing)? | (?P<name>thoughts?|reasoning|seed:think) ) > (?![ ]tag)""",
         until="</{name}(?:ing)?>", always=True),
    Form("[", r"\[THINK\]", until=r"\[/THINK\]", always=True),
    Form("◁", r"◁think▷", until="◁/think▷", always=True),
    Form("<", r"<\|begin_of_thought\|>", until=r"<\|end_of_thought\|>", always=True),
    Form("<", r"<details [ ] (?:(?!type=)[^<>]){0,100}+ type=.reasoning. [^<>]{0,300}+ >",
         until="</details>", always=True),
    # The channels of OpenAI's open models, and the tokens around their answer.
    Form("<", r"(?:<\|start\|>assistant)? <\|channel\|> analysis",
         until=r"<\|end\|>|<\|channel\|>final<\|message\|>", always=True),
    Form("<", r"""(?:<\|start\|>assistant)? <\|channel\|> final <\|message\|>
         | <\| (?: return | end | (?:begin|end)_of_(?:solution|box) ) \|>""", always=True),
    Form("<", rf"(?i) (?<!{CODE_SPAN}) <(?P<name>style|script|svg) (?:\s[^<>]{{0,600}}+)? >",
         until="</{name}>"),
    Form("<", rf"(?<!{CODE_SPAN}) <!--", until="-->"),
    # A picture that is embedded in Markdown.
    Form("]", r"\]\(data:", until=r"\)"),
    Form("[", r"\[ [\w -]{1,40}+ \]: [ ] <data:", until=">", starts_line=True),
)  # fmt: skip
