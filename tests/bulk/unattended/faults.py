"""What the tests of unattended jobs share. They run on a virtual clock."""

import asyncio
import math


def break_rows(service, is_bad, fault):
    """Make some rows always meet a fault: an error code, a bare status or a dropped connection."""
    service.fault_for = lambda body: fault if is_bad(body["state"]["n"]) else None


async def outage(service, fault, start, end):
    await asyncio.sleep(start)
    service.inject(fault, times=math.inf)
    await asyncio.sleep(end - start)
    service.clear_faults()
