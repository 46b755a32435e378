"""Gives a new identity to just those models whose answers a fix has changed.

Journals and the memo reuse an answer under its model's identity. Raising the decoding version would
make every stored batch start again.
"""

from byheart.chat.capabilities import drops_system_message
from byheart.chat.formats.reasoning import REASONING_ENDS, THINK
from byheart.chat.template import ChatTemplate
from byheart.store.protocol import digest


def revised(identity: bytes, template: ChatTemplate) -> bytes:
    applies = {
        "the system message is kept": drops_system_message(template),
        "reasoning is told from the answer": THINK.closer not in template.source
        and any(end in template.source for end in REASONING_ENDS),
    }
    revisions = [name for name, holds in applies.items() if holds]
    return digest(identity, *revisions) if revisions else identity
