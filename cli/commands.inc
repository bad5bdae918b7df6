TOGGUF_COMMAND("convert", convert_command, "Convert and quantize a checkpoint or a GGUF, in one pass")
