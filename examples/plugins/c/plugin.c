// A plugin with no library: input, output, config, the log and an error.
//
//   clang --target=wasm32 -O2 -nostdlib -Wl,--no-entry -o plugin.wasm plugin.c

typedef unsigned long long u64;

#define EXTISM(name) __attribute__((import_module("extism:host/env"), import_name(#name)))
EXTISM(alloc) u64 block_alloc(u64 length);
EXTISM(length) u64 block_length(u64 handle);
EXTISM(load_u8) unsigned load_u8(u64 address);
EXTISM(store_u8) void store_u8(u64 address, unsigned value);
EXTISM(input_offset) u64 input_offset(void);
EXTISM(input_length) u64 input_length(void);
EXTISM(output_set) void output_set(u64 address, u64 length);
EXTISM(error_set) void error_set(u64 handle);
EXTISM(config_get) u64 config_get(u64 key);
EXTISM(log_info) void log_info(u64 text);

static u64 send(const char *text, u64 length) {
  u64 handle = block_alloc(length);
  for (u64 i = 0; i < length; i++) store_u8(handle + i, (unsigned char)text[i]);
  return handle;
}

#define TEXT(literal) send(literal, sizeof(literal) - 1)

static void copy(u64 to, u64 from, u64 length) {
  for (u64 i = 0; i < length; i++) store_u8(to + i, load_u8(from + i));
}

__attribute__((export_name("greet"))) int greet(void) {
  u64 greeting = config_get(TEXT("greeting"));
  if (!greeting) {
    error_set(TEXT("unavailable: the config has no greeting"));
    return 1;
  }
  log_info(TEXT("greeting"));
  u64 first = block_length(greeting), total = first + input_length(), output = block_alloc(total);
  copy(output, greeting, first);
  copy(output + first, input_offset(), input_length());
  output_set(output, total);
  return 0;
}
