"""Runs under nostr-sdk's own Python: log in, publish, read history, then hear one live event."""

import asyncio
import sys
from datetime import timedelta

import nostr_sdk as nostr


async def main(url, channel, secret):
    client = nostr.Client(nostr.NostrSigner.keys(nostr.Keys.parse(secret)))
    await client.add_relay(nostr.RelayUrl.parse(url))
    await client.connect()
    message = nostr.EventBuilder(nostr.Kind(9), "from the SDK").tags(
        [nostr.Tag.parse(["h", channel])]
    )
    print("sent", len((await client.send_event_builder(message)).success), flush=True)

    in_channel = nostr.SingleLetterTag.lowercase(nostr.Alphabet.H)
    wanted = nostr.Filter().kind(nostr.Kind(9)).custom_tag(in_channel, channel)
    stored = (await client.fetch_events(wanted, timedelta(seconds=30))).to_vec()
    print("stored", sorted(event.content() for event in stored), flush=True)

    class Listener(nostr.HandleNotification):
        async def handle(self, relay_url, subscription_id, event):
            print("live", event.content(), flush=True)

        async def handle_msg(self, relay_url, message):
            if message.as_enum().is_end_of_stored_events():
                print("listening", flush=True)

    listening = asyncio.create_task(client.handle_notifications(Listener()))
    await asyncio.sleep(0)
    await client.subscribe(wanted.limit(0))
    await listening


asyncio.run(main(*sys.argv[1:3], sys.stdin.readline().strip()))
