TOGGUF_COMMAND("convert", convert_command, "Convert and quantize a checkpoint or a GGUF, in one pass")
TOGGUF_COMMAND("synth", synth_command, "Write a checkpoint of noise, with a real model's shapes")
TOGGUF_COMMAND("bench", bench_command, "Measure the disk, each kernel and whole conversions")
