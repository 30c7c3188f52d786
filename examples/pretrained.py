"""A detector's boxes, a sentence model's embeddings, and a language model's answers.

It needs torch, torchvision, timm and transformers, and downloads about 600 MB of models:
`plotcast run --web -- python examples/pretrained.py`.
"""

import itertools

import PIL.Image
import torch
import transformers
from matplotlib import cbook

import plotcast

TOPICS = {
    "cooking": (["Simmer", "Roast", "Season", "Chop"], ["the onions", "the lamb", "the lentils"]),
    "sailing": (["Hoist", "Reef", "Trim", "Lower"], ["the mainsail", "the jib", "the spinnaker"]),
    "music": (["Tune", "Play", "Rehearse", "Mute"], ["the cello", "the trumpet", "the piano"]),
    "code": (["Debug", "Compile", "Refactor", "Test"], ["the parser", "the server", "the script"]),
}
ENDINGS = ["now", "before noon", "with care", "once more", "when they arrive"]
PROMPTS = [
    "Translate to German: The old owl saw a fox and said nothing about it.",
    "Is this review positive or negative? The plot dragged, and I left before the end.",
    "Summarize: The loss fell for an hour, rose after the restart, and then fell again.",
]


def detect(pub: plotcast.Publisher) -> None:
    name = "facebook/detr-resnet-50"
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    model = transformers.AutoModelForObjectDetection.from_pretrained(name)
    photo = PIL.Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    output = model(**processor(images=photo, return_tensors="pt"))
    (found,) = processor.post_process_object_detection(output, 0.3, [photo.size[::-1]])
    pub.image("detector", photo, boxes=found, classes=model.config.id2label)


def embed(pub: plotcast.Publisher) -> None:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name)
    topics = {
        " ".join(words): topic
        for topic, parts in TOPICS.items()
        for words in itertools.product(*parts, ENDINGS)
    }
    tokens = tokenizer(list(topics), padding=True, return_tensors="pt")
    weights = tokens.attention_mask.unsqueeze(-1)
    vectors = (model(**tokens).last_hidden_state * weights).sum(1) / weights.sum(1)
    pub.points("sentences", vectors, labels=list(topics.values()))


def answer(pub: plotcast.Publisher) -> None:
    name = "google/flan-t5-small"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    tokens = tokenizer(PROMPTS, padding=True, return_tensors="pt")
    output = model.generate(**tokens, max_new_tokens=40)
    completions = tokenizer.batch_decode(output, skip_special_tokens=True)
    pub.table("answers", {"prompt": PROMPTS, "completion": completions})


if __name__ == "__main__":
    with plotcast.Publisher("pretrained") as pub, torch.no_grad():
        for log in (detect, embed, answer):
            log(pub)
