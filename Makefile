# A PGXS build: make && make install && make installcheck
# To build elsewhere than in the checkout: make -C DIR -f /path/to/Makefile

here := $(patsubst %/,%,$(dir $(firstword $(MAKEFILE_LIST))))
sources := $(sort $(patsubst $(here)/%,%,$(shell find '$(here)/src' -name '*.c')))

MODULE_big = fuse_stream
OBJS = $(sources:.c=.o)
EXTENSION = fuse_stream
DATA = $(notdir $(wildcard $(here)/fuse_stream--*.sql))
PGFILEDESC = "fuse_stream - Parquet tables and streams of their changes"

# Every test stands alone: it makes what it needs and drops it.
REGRESS = $(call collatable,$(sort $(basename $(notdir $(wildcard $(here)/sql/*.sql)))))
REGRESS_OPTS = --load-extension=fuse_stream --encoding=UTF8
ISOLATION = $(call runnable,$(sort $(basename $(notdir $(wildcard $(here)/specs/*.spec)))))
ISOLATION_OPTS = --load-extension=fuse_stream

# Some specs need prepared transactions, which a server has off by default.
two_phase = $(basename $(notdir $(shell grep -l 'PREPARE TRANSACTION' $(here)/specs/*.spec)))
max_prepared = $(shell '$(bindir)/psql' -XAt -d postgres -c 'SHOW max_prepared_transactions')
runnable = $(if $(filter 0,$(max_prepared)),$(filter-out $(two_phase),$1)$(warning \
	max_prepared_transactions is 0: leaving out $(two_phase)),$1)

# Some tests need nondeterministic collations, which only ICU has.
needs_icu = $(basename $(notdir $(shell grep -l 'provider = icu' $(here)/sql/*.sql)))
collatable = $(if $(and $(filter no,$(with_icu)),$(filter installcheck,$(MAKECMDGOALS))),$(filter-out \
	$(needs_icu),$1)$(warning this PostgreSQL has no ICU: leaving out $(needs_icu)),$1)

PG_CPPFLAGS = -I$(here)/src
PG_CFLAGS = -MMD -MP -Wextra -Wno-unused-parameter -Wno-missing-field-initializers \
	-Wno-sign-compare -fno-semantic-interposition $(if $(WERROR),-Werror)
SHLIB_LINK = -lzstd -llz4 -lsnappy -lz -ldeflate -lxxhash -lcrypto -lm

# fuse.publish() needs Apache Avro's C library.  AVRO=no builds without it even if it is there.
AVRO ?= $(shell cc -E -include avro.h -x c /dev/null >/dev/null 2>&1 && echo yes)
ifeq ($(AVRO),yes)
PG_CPPFLAGS += -DFUSE_HAVE_AVRO
SHLIB_LINK += -lavro
endif

EXTRA_CLEAN = $(OBJS:.o=.d)

# s3:// needs libcurl 7.87 or later.  CURL=no builds without it even if it is there.
CURL ?= $(shell echo 'int needed = CURLOPT_QUICK_EXIT;' | \
	cc -fsyntax-only -include curl/curl.h -x c - >/dev/null 2>&1 && echo yes)
ifeq ($(CURL),yes)
PG_CPPFLAGS += -DFUSE_HAVE_CURL
SHLIB_LINK += -lcurl
endif

# Nothing here gains from inlining by the JIT, and its bitcode would need clang.
override with_llvm = no

# Not VPATH, which would also find the objects of a build in the checkout.
override srcdir = $(here)
vpath %.c $(here)
vpath %.control $(here)
vpath %.sql $(here)

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# Kernels and decoders are plain loops that rely on the compiler's vectorizer.
src/executor/aggregate/%.o src/executor/join/%.o src/rows/%.o src/expr/%.o src/vector/%.o src/parquet/%.o: CFLAGS += -O3
src/executor/sort/%.o src/executor/window/%.o: CFLAGS += -O3

# But it only slows the loops that look up a byte for each row.
src/vector/selection.o: CFLAGS += -fno-tree-vectorize

$(OBJS): | $(addprefix $(CURDIR)/,$(sort $(dir $(OBJS))))
$(addprefix $(CURDIR)/,$(sort $(dir $(OBJS)))):
	@mkdir -p $@

-include $(OBJS:.o=.d)

# make bench ROWS=200000 is a quick look; docs/performance.md has the rest.
.PHONY: bench
bench:
	PG_CONFIG='$(PG_CONFIG)' $(here)/scripts/bench workload $(if $(ROWS),--rows $(ROWS)) $(BENCH)

# The archive for PGXN, from the last commit: what it takes to build, install, check and try it.
dist_name = fuse_stream-$(shell sed -n 's/^  "version": "\(.*\)",$$/\1/p' $(here)/META.json)
dist_files = META.json LICENSE README.md CHANGELOG.md Makefile fuse_stream.control $(DATA) src docs sql specs expected \
	$(addprefix scripts/,demo demo.sql prerequisites.sh sandbox)
.PHONY: dist
dist:
	git -C $(here) archive --format=zip --prefix=$(dist_name)/ -o '$(CURDIR)/$(dist_name).zip' HEAD \
		$(dist_files)
