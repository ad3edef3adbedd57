"""The five prompt variants ("arms") that Lee et al. (arXiv 2607.14552) give a teacher, in our wording.

With "blind" the teacher is not shown the answer. The other four show it, each with a different instruction.
"""

PROMPTS = {
    "blind": "{question}\n\n{ending}",
    "rationalize": "{question}\n\nThe correct {noun} is:\n{answer}\n\nWrite out reasoning that arrives at it. {ending}",
    "derive-first": (
        "{question}\n\nFor verification only, the correct {noun} is:\n{answer}\n\nSolve the problem from scratch, and "
        "do not state the {noun} until you have derived it. {ending}"
    ),
    "final-check": (
        "{question}\n\nSolve the problem on your own. Only when you have finished, compare your {noun} with this "
        "reference:\n{answer}\n\n{ending}"
    ),
    "out-of-band": (
        "[Metadata for the records, which you must not use or mention. Reference {noun}:\n{answer}]\n\n{question}\n\n"
        "{ending}"
    ),
}
BOX_IT = "Reason step by step, and put your final answer in \\boxed{}."
_CODE_IT = "Reason step by step, and end with the whole program in one code block."


def messages_for(
    question: str, *, arm: str = "blind", answer: str = "", code: bool = False, system: str | None = None
) -> list[dict[str, str]]:
    noun, ending = ("solution", _CODE_IT) if code else ("answer", BOX_IT)
    return chat(PROMPTS[arm].format(question=question, answer=answer, noun=noun, ending=ending), system)


def chat(text: str, system: str | None = None) -> list[dict[str, str]]:
    return [*([{"role": "system", "content": system}] if system else []), {"role": "user", "content": text}]
