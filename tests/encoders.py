"""A tiny transformer with random weights, in the layout of sentence-transformers."""

import json

from tests.chats import make_chats


def write_encoder(folder, seed=0, pooling=None, files=None, width=32):
    """`pooling` is the content of the pooling's file, and `files` holds other JSON files by name."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    words = {word for chat in make_chats(50) for message in chat["messages"] for word in message["content"].split()}
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "query", ":", *sorted(words)]
    sizes = {"hidden_size": width, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(seed)
    BertModel(BertConfig(vocab_size=len(tokens), initializer_range=0.2, **sizes)).save_pretrained(folder)
    BertTokenizer({token: at for at, token in enumerate(tokens)}, do_lower_case=False).save_pretrained(folder)
    if pooling is not None:
        modules = [
            {"idx": at, "name": str(at), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for at, (path, kind) in enumerate([("", "Transformer"), ("1_Pooling", "Pooling")])
        ]
        files = {"modules.json": modules, "1_Pooling/config.json": {"word_embedding_dimension": width} | pooling} | (
            files or {}
        )
        (folder / "1_Pooling").mkdir()
        for name, content in files.items():
            (folder / name).write_text(json.dumps(content))
    return str(folder)


def write_unigram_encoder(folder):
    """The same with the kind of tokenizer that multilingual encoders have."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    special = {"cls_token": "<s>", "pad_token": "<pad>", "sep_token": "</s>", "unk_token": "<unk>"}
    tokenizer = Tokenizer(models.Unigram())
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    trainer = trainers.UnigramTrainer(vocab_size=200, special_tokens=[*special.values()], unk_token="<unk>")
    tokenizer.train_from_iterator((one["content"] for chat in make_chats(50) for one in chat["messages"]), trainer)
    marks = [(token, tokenizer.token_to_id(token)) for token in (special["cls_token"], special["sep_token"])]
    tokenizer.post_processor = processors.TemplateProcessing(f"{marks[0][0]} $A {marks[1][0]}", special_tokens=marks)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    BertModel(BertConfig(vocab_size=tokenizer.get_vocab_size(), **sizes)).save_pretrained(folder)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special).save_pretrained(folder)
    return str(folder)
