# The C library's builds, and the fuzzing of both decoders. Run from the root of the checkout:
#     make -f firmware_bridge/Makefile example | cortex-m4 | fuzz

PYTHON ?= python
CLANG ?= $(firstword $(shell command -v clang; command -v clang-14) clang)
OUT ?= build/firmware
FUZZ_S ?= 600

C := firmware_bridge/c
LIBRARY := $(C)/upcall_link.c $(C)/upcall_message.c
HEADERS := $(wildcard $(C)/*.h)
STRICT := -std=c99 -Wall -Wextra -Wpedantic -Wconversion -Werror -I$(C)
CORTEX_M4 := -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -ffreestanding -Os
FUZZ_PYTHON := $(PYTHON) -m tests.firmware_bridge.fuzz.python_decoders
FUZZ_FLAGS := -max_total_time=$(FUZZ_S) -max_len=700 -artifact_prefix=$(OUT)/ -print_final_stats=1

.PHONY: example cortex-m4 fuzz fuzz-c fuzz-python

example: $(OUT)/controller
$(OUT)/controller: $(C)/example.c $(LIBRARY) $(HEADERS) | $(OUT)
	$(CC) $(STRICT) -O2 $(CFLAGS) $(filter %.c,$^) -o $@

# Linked against nothing, so that a call to malloc or any other library function fails the build.
cortex-m4: $(LIBRARY) $(HEADERS) | $(OUT)
	arm-none-eabi-gcc $(STRICT) $(CORTEX_M4) -nostdlib -Wl,--entry=upcall_link_init \
		-Wstack-usage=128 $(LIBRARY) -o $(OUT)/cortex-m4.elf
	arm-none-eabi-size $(OUT)/cortex-m4.elf

fuzz: fuzz-c fuzz-python

fuzz-c: | $(OUT)
	$(CLANG) -g -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -I$(C) \
		tests/firmware_bridge/fuzz/c_decoders.c $(LIBRARY) -o $(OUT)/fuzz-c
	$(FUZZ_PYTHON) $(OUT)/corpus-c
	$(OUT)/fuzz-c $(OUT)/corpus-c $(FUZZ_FLAGS)

fuzz-python: | $(OUT)
	$(FUZZ_PYTHON) $(OUT)/corpus-python
	$(FUZZ_PYTHON) $(OUT)/corpus-python $(FUZZ_FLAGS)

$(OUT):
	mkdir -p $@
