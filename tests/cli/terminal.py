"""Talking to a command on a real terminal."""

import pexpect


def converse(child, *exchanges):
    for prompt, reply in exchanges:
        child.expect_exact(prompt)
        child.sendline(reply)


def exit_code(child):
    child.expect(pexpect.EOF)
    return child.wait()
