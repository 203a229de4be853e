// Embeds the compiled kernels, whose path the build gives as SHARDWELL_FATBIN.

asm(".pushsection .rodata\n"
    ".balign 16\n"
    ".globl shardwell_cuda_module\n"
    ".hidden shardwell_cuda_module\n"
    "shardwell_cuda_module:\n"
    ".incbin \"" SHARDWELL_FATBIN
    "\"\n"
    ".popsection");
