# SPDX-License-Identifier: Apache-2.0
# Usage, at the top of the tree: make -f tests/forced/build.mk OUT=FOLDER
# Builds FOLDER/forced. APR is linked statically, so that the stand-ins that
# WRAP() declares take its calls too.
HERE = tests/forced
CFLAGS = -Og -g -fsanitize=address,undefined -fno-sanitize-recover=all
APR_FLAGS := $(shell apr-1-config --cppflags --includes)
COMPILE = $(CC) -std=c11 -pthread -Wall -Wextra -MMD -Ilib $(APR_FLAGS) $(CFLAGS)
WRAPPED := $(shell sed -n 's/^WRAP(\(.*\));/\1/p' $(HERE)/*.c | sort -u)
OBJECTS = $(patsubst %.c,$(OUT)/%.o,$(wildcard lib/*.c $(HERE)/*.c))
LINK = $(CC) -pthread $(CFLAGS) $(WRAPPED:%=-Wl,--wrap=%) -o $@ \
	$(filter %.o,$^) -l:libapr-1.a -lm

$(OUT)/forced: $(OBJECTS)
	$(LINK)

$(OUT)/lib/%.o: lib/%.c
	@mkdir -p $(@D)
	$(COMPILE) -include $(HERE)/steps.h -c -o $@ $<

$(OUT)/$(HERE)/%.o: $(HERE)/%.c
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

-include $(OBJECTS:.o=.d)
