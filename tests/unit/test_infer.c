#include "core/unwind/infer.h"
#include "tests/unit/test.h"

static bool read_bytes(void *context, uint64_t offset, void *data, size_t size) {
    return memcpy(data, (const char *)context + offset, size);
}

// The CFA's distance from rsp, or -1.
#define FRAME_BYTES(bytes, after_call) frame_bytes(bytes, sizeof(bytes) - 1, after_call)
static int frame_bytes(const char *bytes, size_t size, bool after_call) {
    struct rule rule;
    int r = infer_x86_64_rule(&(struct infer_code){read_bytes, (void *)bytes, 0, size, 0, size}, 0,
                              after_call, &rule);
    return r == 0 && rule.cfa_register == arch_x86_64.sp ? rule.cfa_operand : -1;
}

TEST(a_rule_is_inferred_only_from_a_way_back_that_is_certain) {
    // add $16,%rsp; pop %rbx; ret
    assert_int_equal(FRAME_BYTES("\x48\x83\xc4\x10\x5b\xc3", true), 32);
    // A loop, and then the same.
    assert_int_equal(FRAME_BYTES("\xff\xc8\x75\xfc\x48\x83\xc4\x10\x5b\xc3", false), 32);
    // push %rbx; pop %rbx; ret: a whole function, which no call returns to the start of.
    assert_int_equal(FRAME_BYTES("\x53\x5b\xc3", false), 8);
    assert_int_equal(FRAME_BYTES("\x53\x5b\xc3", true), -1);
    // mov (%rdi),%rsp; ret, and push %rax; ret: neither goes back to a caller.
    assert_int_equal(FRAME_BYTES("\x48\x8b\x27\xc3", false), -1);
    assert_int_equal(FRAME_BYTES("\x50\xc3", false), -1);
    // jmp .
    assert_int_equal(FRAME_BYTES("\xeb\xfe", false), -1);
    // pop %rbp; jmp *%rax is a tail call. After anything else, such a jump may be a switch.
    assert_int_equal(FRAME_BYTES("\x5d\xff\xe0", true), 16);
    assert_int_equal(FRAME_BYTES("\x5b\xff\xe0", true), -1);
    assert_int_equal(FRAME_BYTES("\x5d\x58\xff\xe0", false), -1);
}

TEST(a_return_is_found_behind_hundreds_of_branches) {
    // Each `je` skips a dead end, but for the last, which skips the way out.
    char code[3 * 300 + 5];
    for (size_t i = 0; i < 300; i++)
        memcpy(code + 3 * i, (uint8_t[]){0x74, 0x01, 0xcc}, 3);
    memcpy(code + 900, (uint8_t[]){0x74, 0x02, 0x5b, 0xc3, 0xcc}, 5);
    assert_int_equal(frame_bytes(code, sizeof code, false), 16);
}

// The same for the call that the bytes end in, in code without symbols.
#define FRAME_BYTES_AT_END(bytes) frame_bytes_at_end(bytes, sizeof(bytes) - 1)
static int frame_bytes_at_end(const char *bytes, size_t size) {
    struct rule rule;
    int r = infer_x86_64_rule_from_start(
        &(struct infer_code){read_bytes, (void *)bytes, .end = size}, size, &rule);
    return r == 0 ? rule.cfa_operand : -1;
}

TEST(a_function_that_never_returns_is_followed_from_its_start) {
    // ret; then push %rbx; sub $16,%rsp; call *%rax
    assert_int_equal(FRAME_BYTES_AT_END("\xc3\x53\x48\x83\xec\x10\xff\xd0"), 32);
    // push %rbx; je 1f; pop %rbx; ret; 1: call *%rax. No function starts after that ret.
    assert_int_equal(FRAME_BYTES_AT_END("\x53\x74\x02\x5b\xc3\xff\xd0"), 16);
    // 1: ret; then push %rbx; call 1b; call *%rax
    assert_int_equal(FRAME_BYTES_AT_END("\xc3\x53\xe8\xf9\xff\xff\xff\xff\xd0"), 16);
    // With hlt for the ret, the last call is some other function's.
    assert_int_equal(FRAME_BYTES_AT_END("\xf4\x53\xe8\xf9\xff\xff\xff\xff\xd0"), -1);
    // push %rbx; sub %rax,%rsp; call *%rax
    assert_int_equal(FRAME_BYTES_AT_END("\x53\x48\x29\xc4\xff\xd0"), -1);
    // push %rbx; mov %eax,%eax: no call returns here.
    assert_int_equal(FRAME_BYTES_AT_END("\x53\x89\xc0"), -1);
}

TEST(an_argument_that_an_interpreter_pushes_is_no_prologue) {
    // push %r11; call *%rax
    assert_int_equal(FRAME_BYTES_AT_END("\x41\x53\xff\xd0"), -1);
    // or %r14,%rax; push %rbx; call *%rax
    assert_int_equal(FRAME_BYTES_AT_END("\x4c\x09\xf0\x53\xff\xd0"), -1);
    // push %rbx; xor %ebx,%ebx; call *%rax is one.
    assert_int_equal(FRAME_BYTES_AT_END("\x53\x31\xdb\xff\xd0"), 16);
}

TEST(the_way_through_the_fewest_calls_is_believed) {
    // je 1f; pop %rbx; ret; 1: call *%rax; and then the end of a function with a larger frame.
    assert_int_equal(FRAME_BYTES("\x74\x02\x5b\xc3\xff\xd0\x48\x83\xc4\x18\xc3", true), 16);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rule_is_inferred_only_from_a_way_back_that_is_certain),
        cmocka_unit_test(a_return_is_found_behind_hundreds_of_branches),
        cmocka_unit_test(a_function_that_never_returns_is_followed_from_its_start),
        cmocka_unit_test(an_argument_that_an_interpreter_pushes_is_no_prologue),
        cmocka_unit_test(the_way_through_the_fewest_calls_is_believed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
