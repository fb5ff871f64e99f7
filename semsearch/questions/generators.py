"""The two kinds of language model: one behind an OpenAI-compatible endpoint, and one that runs here."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from threading import Thread
from typing import TypeVar

from semsearch.devices import Hardware
from semsearch.encoding import Model
from semsearch.endpoint import RequestError, endpoint_client, endpoint_errors
from semsearch.questions.prompt import Prompt, Reply

T = TypeVar("T")

_REPLY_TOKENS = 2048  # A model that reasons spends most of them before it answers.
_TOKENS_A_QUESTION = 48
_CPU_BATCH, _GPU_BATCH = 8, 32


def ask_endpoint(
    name: str, prompts: Iterable[tuple[T, Prompt]], concurrency: int, timeout: float
) -> Generator[tuple[T, Reply | RequestError], None, None]:
    """Yield the replies as they come, each with its prompt's key."""
    client = endpoint_client(timeout)

    def ask(prompt: Prompt) -> Reply:
        messages = [{"role": "system", "content": prompt.instruction}, {"role": "user", "content": prompt.request}]
        with endpoint_errors(client):
            choice = client.chat.completions.create(
                model=name, messages=messages, max_completion_tokens=_REPLY_TOKENS
            ).choices[0]
            is_refusal = bool(choice.message.refusal) or choice.finish_reason == "content_filter"
            return Reply((choice.message.content or "").strip(), is_refusal, choice.finish_reason == "length")

    waiting, running = iter(prompts), dict[Future[Reply], T]()
    with client:
        while running := running | {
            _started(ask, own): key for key, own in islice(waiting, concurrency - len(running))
        }:
            for done in sorted(wait(running, return_when=FIRST_COMPLETED).done, key=lambda own: bool(own.exception())):
                error = done.exception()
                yield running.pop(done), error if isinstance(error, RequestError) else done.result()


def _started(ask: Callable[[Prompt], Reply], prompt: Prompt) -> Future[Reply]:
    """Ask in a daemon thread. A pool's threads would hold up Ctrl-C until their requests had timed out."""

    def run() -> None:
        try:
            future.set_result(ask(prompt))
        except Exception as error:
            future.set_exception(error)

    future = Future[Reply]()
    Thread(target=run, daemon=True).start()
    return future


def ask_local_model(
    name: str, prompts: Iterable[tuple[T, Prompt]], count: int, hardware: Hardware, trust_remote_code: bool
) -> Generator[tuple[T, Reply | RequestError], None, None]:
    """Yield the replies in order. `count` is how many questions each should hold."""
    from semsearch.encoding.networks import load_generator

    model, tokenizer = load_generator(name, Model.resolve(name).files(), trust_remote_code)
    device, is_chat = hardware.device_for(bulk=True), not model.config.is_encoder_decoder
    model = model.float() if device == "cpu" else model.to(device)
    tokenizer.pad_token, waiting = tokenizer.pad_token or tokenizer.eos_token, iter(prompts)
    while batch := list(islice(waiting, _CPU_BATCH if device == "cpu" else _GPU_BATCH)):
        texts = ["\n\n".join(prompt) for _, prompt in batch]  # Not every chat template has a system role.
        if is_chat:
            chats = [[{"role": "user", "content": text}] for text in texts]
            texts = tokenizer.apply_chat_template(
                chats, add_generation_prompt=True, tokenize=False, enable_thinking=False
            )
        padding = {"padding": True, "padding_side": "left" if is_chat else "right", "return_tensors": "pt"}
        inputs = tokenizer(texts, add_special_tokens=not is_chat, **padding).to(device)
        options = {"max_new_tokens": _TOKENS_A_QUESTION * count, "pad_token_id": tokenizer.pad_token_id}
        outputs = model.generate(**inputs, do_sample=False, **options)[:, inputs.input_ids.shape[1] * is_chat :]
        for (key, _), ids in zip(batch, outputs.tolist(), strict=True):
            is_cut_off = ids[-1] not in tokenizer.all_special_ids
            yield key, Reply(tokenizer.decode(ids, skip_special_tokens=True), is_cut_off=is_cut_off)
