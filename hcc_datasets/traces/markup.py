"""Recognise text that is structure and not prose: tags, control tokens, chat turns, JSON and tool calls.

Neither a cut nor an excision deletes any of these. Matching too much only costs some savings,
so the patterns are generous.
"""

import re

# "<|im_end|>", "<｜end▁of▁sentence｜>", "<channel|>", "<|turn>", "</s>", "<end_of_turn>", "[/INST]", "[|endofturn|]"
_CONTROL = (
    r"</?[|｜][^\s<>\\]{1,60}>|<[^\s<>|｜\\]{2,60}[|｜]>|</s>"
    r"|<(?:eos|eot|pad|(?:start|end)_of_turn)>|\[/?INST\]|\[EOS\]|\[\|[^\W\d]\w{2,40}\|\]|\[unused\d{1,4}\]"
)
CONTROL_TOKEN = re.compile(_CONTROL)
# Every branch starts with a literal character, which lets `re` skip quickly over prose.
MARKUP = re.compile(
    _CONTROL
    # "</answer>", "<Output>", "<br/>", '<call id="1">', "<function=add>", "<!--". "a<b>c" is mathematics.
    + r"""|</[^\W\d][\w:.\- ]{0,60}>|<[^\W\d][\w:.-]{1,60}(?: ?/|=[\w.-]{1,60})?>|<s>|<!--|<!\[CDATA\["""
    + r"""|<[^\W\d][\w:.-]{0,60}(?: [\w:-]{1,40}=(?:"[^"]{0,300}"|'[^']{0,300}')){1,20} ?/?>"""
    # A tag with spaces, or one that was escaped for JSON or HTML: "<my reply>", "<\/think>", "&lt;think&gt;"
    + r"|<[A-Za-z]{2,20}(?: [A-Za-z]{2,20}){1,2}>|<\\/\w{1,60}>|&lt;/?[\w|]{2,60}&gt;|\\u003[cC]/?\w{2,60}\\u003[eE]"
    # "[/THINK]", "[TOOL_CALLS]", "[BEGIN FINAL RESPONSE]", "◁/think▷". "[ABCD]" is an area.
    + r"|\[/[^\W\d]\w{1,40}\]|\[[A-Z]{2,20}(?:[_ ][A-Z]{2,20}){1,4}\]|\[(?:THINK|ANSWER|OUTPUT|RESPONSE|END)\]"
    + r"|◁[^\s▷\\]{1,40}▷"
    # A key of a JSON object or a Python dict: '{"role":', ", 'content':"
    + r"""|\{\s{0,40}\\?["'][\w .$-]{1,60}\\?["'] ?:|,\s{0,40}\\?["'][\w.$-]{1,60}\\?["']:"""
    # A turn or a tool's output in plain text: "User:", "### Instruction:", "```output"
    + r"|\n(?:\#{1,3} |\*\*)?(?:User|USER|Human|Assistant|ASSISTANT|Action Input|Instruction|Response)(?:\*\*)?:"
    # A role on a line of its own, as ChatML leaves it when it is decoded without its special tokens
    + r"|\n(?:user|assistant|system)\r?\n"
    + r"|```(?:output|tool_\w+)|assistant(?:final|analysis|commentary)"
)
_PART_NAME = (
    r"(?:think(?:ing)?|thoughts?|reasoning|analysis|scratchpad|response|reply|output|solution|answer"
    r"|思考|推理|回答|回复|答案)"
)
# What may separate the reasoning from the reply in a response that has no tags. Between tags, these are prose.
PLAIN_SEPARATOR = re.compile(
    # "[SOLUTION]", "[End of Thought]", "【思考】", "\begin{think}", "```thinking"
    rf"[\[【](?:[a-z]{{1,10}}[ _]){{0,2}}{_PART_NAME}[\w ]{{0,10}}[\]】]"
    rf"|\\(?:begin|end)\{{{_PART_NAME}\}}|```{_PART_NAME}"
    # A line that is only a label: "=== REPLY ===", "## Response", "**Thinking:**". "**Final Answer**" is not one.
    r"|^(?P<rule>[=~*_#-])(?P=rule){2,40} ?[^\W\d][\w ]{1,30}(?P=rule){3,40}\r?$"
    r"|^[#*_ ]{0,6}(?:final |my )?(?:think(?:ing)?|thoughts?|response|reply)(?: process)?[:*_ ]{0,5}\r?$"
    r"|\n[#*_ ]{0,6}(?:solution|output|回答|回复|解答)[:：*_ ]{0,5}\r?$"
    # Another turn, or an agent's step: "user: Sure?", "Observation: 42"
    r"|\n(?:user|assistant|question|final response|回答|action|observation)[:：]",
    re.I | re.M,
)
TOOL_CALL = re.compile(
    # The start of a tool call, as chat templates write it: "<tool_call>", "[TOOL_CALLS]", "<｜DSML｜invoke"
    r"<[|｜]?(?:\w+[:|｜]|start_)?(?:(?:tool|function)[_▁]?(?:calls?|use|code)|invoke |use_\w+>)|<function[= ]"
    r"|<\|(?:call|python_tag|START_ACTION|action_start)\|>|\[TOOL_CALLS\]|```tool_c|\bto=functions\."
    # As an object: '"arguments": {', "'action_input': '", '{"name": "add", "input":'
    r"""|["'](?:arguments|parameters|(?:action|tool)_input)["']:\s*["'{]"""
    r"""|\{\s*["'](?:name|tool|tool_name|function)["']:\s*["'][^"']{1,100}["'],\s*["'](?:arg|param|input)\w*["']:"""
    # As an agent's step, as a tag with no answer after it, or as Python: "Action: Search[", "</search>", "[add(a=1)]"
    r"|^Action(?: Input:|: \w+[\[(])|</(?:search|query|python|execute\w*|bash)>\s*\Z"
    r"|\A\[[\w.]{1,100}\((?:\w{1,100}=|\))",
    re.I | re.M,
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
