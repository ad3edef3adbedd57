"""Recognise text that is structure and not prose: tags, control tokens, chat turns, JSON and tool calls.

Neither a cut nor an excision deletes any of these. Matching too much only costs some savings,
so the patterns are generous.
"""

import re

# "<|im_end|>", "<｜end▁of▁sentence｜>", "<channel|>", "<|turn>", "</s>", "<end_of_turn>", "[/INST]"
_CONTROL = (
    r"</?[|｜][^\s<>\\]{1,60}>|<[^\s<>|｜\\]{2,60}[|｜]>|</s>"
    r"|<(?:eos|eot|pad|(?:start|end)_of_turn)>|\[/?INST\]|\[EOS\]"
)
CONTROL_TOKEN = re.compile(_CONTROL)
# Every branch starts with a literal character, which lets `re` skip quickly over prose.
MARKUP = re.compile(
    _CONTROL
    # "</answer>", "<Output>", "<br/>", '<call id="1">', "<function=add>", "<!--". "a<b>c" is mathematics.
    + r"""|</[^\W\d][\w:.\- ]{0,60}>|<[^\W\d][\w:.-]{1,60}(?: ?/|=[\w.-]{1,60})?>|<s>|<!--|<!\[CDATA\["""
    + r"""|<[^\W\d][\w:.-]{0,60}(?: [\w:-]{1,40}=(?:"[^"]{0,300}"|'[^']{0,300}')){1,20} ?/?>"""
    # "[/THINK]", "[TOOL_CALLS]", "[BEGIN FINAL RESPONSE]", "◁/think▷". "[ABCD]" is an area.
    + r"|\[/[^\W\d]\w{1,40}\]|\[[A-Z]{2,20}(?:[_ ][A-Z]{2,20}){1,4}\]|\[(?:THINK|ANSWER|OUTPUT|RESPONSE|END)\]"
    + r"|◁[^\s▷\\]{1,40}▷"
    # A key of a JSON object or a Python dict: '{"role":', ", 'content':"
    + r"""|\{\s{0,40}\\?["'][\w .$-]{1,60}\\?["'] ?:|,\s{0,40}\\?["'][\w.$-]{1,60}\\?["']:"""
    # A turn or a tool's output in plain text: "User:", "### Instruction:", "```output"
    + r"|\n(?:\#{1,3} |\*\*)?(?:User|USER|Human|Assistant|ASSISTANT|Action Input|Instruction|Response)(?:\*\*)?:"
    + r"|```(?:output|tool_\w+)|assistant(?:final|analysis|commentary)"
)
# The start of a tool call, as the usual chat templates write it: "<tool_call>", "[TOOL_CALLS]", '{"name": "add",
# "arguments"'
TOOL_CALL = re.compile(
    r"<[|｜]?(?:\w+:)?(?:tool|function)[_▁]?(?:calls?|use|code)|<function[= ]|<invoke "
    r"|<\|(?:call|python_tag|START_ACTION)\|>"
    r"""|\[TOOL_CALLS\]|```tool_c|\bto=functions\.|\{\s*"name":\s*"[^"]{1,100}",\s*"(?:arguments|parameters)":""",
    re.I,
)
# The end of a tool call, at the end of the text: "</tool_call>", "<|call|>"
_ENDS_A_TOOL_CALL = re.compile(r"(?:</(?:\w+:)?(?:tool|function)\w*>|<\|call\|>|calls?[_▁]\w*end[|｜]>)\s*\Z", re.I)
# Control tokens at either end of a reply: "<|START_RESPONSE|>" or "<|im_end|>"
_LEADING_CONTROL = re.compile(rf"(?:\s*(?:{_CONTROL}))+")
_TRAILING_CONTROL = re.compile(rf"(?:{_CONTROL})\Z")
_LONGEST_TOKEN = 70


def ends_in_tool_call(text: str) -> bool:
    return bool(
        _ENDS_A_TOOL_CALL.search(text[-_LONGEST_TOKEN:])
        or _ENDS_A_TOOL_CALL.search(without_stops(text)[-_LONGEST_TOKEN:])
    )


def without_stops(text: str) -> str:
    """Return `text` without the stop tokens and white space at its end."""
    end = len(text.rstrip())
    while stop := _TRAILING_CONTROL.search(text, max(0, end - _LONGEST_TOKEN), end):
        end = stop.start()
        while end and text[end - 1].isspace():
            end -= 1
    return text[:end]


def without_control_tokens_at_ends(text: str) -> str:
    leading = _LEADING_CONTROL.match(text)
    return without_stops(text[leading.end() if leading else 0 :]).lstrip()
