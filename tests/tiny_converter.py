"""Runs llama.cpp's converter, whose folder is the argument, on each job that stdin lists.

The converter knows tokenizers by their hashes, so it is told what kind the small models' is.
"""

import importlib
import json
import sys

if __name__ == "__main__":
    sys.path.insert(0, sys.argv[1])
    converter = importlib.import_module("convert_hf_to_gguf")
    class_of = converter.get_model_class

    def with_small_tokenizer(*arguments, **options):
        model = class_of(*arguments, **options)
        model.set_vocab = lambda self: self._set_vocab_gpt2()
        model.get_vocab_base_pre = lambda self, tokenizer: "gpt-2"
        return model

    converter.get_model_class = with_small_tokenizer
    for folder, path, *options in json.load(sys.stdin):
        sys.argv[1:] = [folder, "--outtype", "f32", "--outfile", path, *options]
        converter.main()
