"""ruamel.yaml's scanner, mended where it refuses what YAML 1.2 allows."""

from typing import Any

from ruamel.yaml.scanner import Scanner

_BREAKS = "\r\n\x85\u2028\u2029"


class MendedScanner(Scanner):
    """A tab may stand wherever a space does, except as indentation."""

    def _blanks(self, start: int = 0) -> int:
        end = start
        while self.reader.peek(end) in " \t":
            end += 1
        return end - start

    def scan_to_next_token(self) -> None:
        super().scan_to_next_token()
        while self.reader.peek() == "\t":
            is_last = self.reader.peek(blanks := self._blanks()) in f"#\0{_BREAKS}"
            # Where a key may start, its column has a meaning.
            if self.allow_simple_key and not is_last and self._is_in_margin():
                return
            self.reader.forward(blanks)
            self.allow_simple_key = False
            super().scan_to_next_token()

    def _is_in_margin(self) -> bool:
        text, at = self.reader.buffer, self.reader.pointer
        return not text[at - self.reader.column : at].strip(" ")

    def scan_plain_spaces(self, indent: Any, start_mark: Any) -> Any:
        blanks = self.reader.prefix(self._blanks())
        self.reader.forward(len(blanks))
        if self.reader.peek() in _BREAKS:
            return super().scan_plain_spaces(indent, start_mark)
        return [blanks] if blanks else []

    def scan_block_scalar_indicators(self, start_mark: Any) -> Any:
        """The tabs after `|` or `>` are no part of any value, so they become spaces."""
        reader, signs = self.reader, 0
        while reader.peek(signs) in "+-0123456789":
            signs += 1
        if "\t" in reader.prefix(signs + (blanks := self._blanks(signs))):
            at = reader.pointer + signs
            reader.buffer = reader.buffer[:at] + " " * blanks + reader.buffer[at + blanks :]
        return super().scan_block_scalar_indicators(start_mark)

    def scan_block_scalar_indentation(self) -> Any:
        """The first line with text sets it, whatever spaces the empty lines above it hold."""
        breaks, end_mark = [], self.reader.get_mark()
        while self.reader.peek() in f" {_BREAKS}":
            if self.reader.peek() == " ":
                self.reader.forward()
            else:
                breaks.append(self.scan_line_break())
                end_mark = self.reader.get_mark()
        return breaks, self.reader.column, end_mark
