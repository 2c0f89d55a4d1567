#!/bin/sh
# An MCP server that misbehaves on request: fake.sh FOLDER [MODE]. It notes in FOLDER what happens to it.
folder=$1 mode=${2-}
echo $$ >>"$folder/starts"
reply() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
refuse() { printf '{"jsonrpc":"2.0","id":%s,"error":{"code":%s,"message":"%s"}}\n' "$id" "$1" "$2"; }
say() { reply "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]}"; }
tool() { printf '{"name":"%s","description":"Uses %s","inputSchema":{"type":"object"}%s}' "$1" "${TOKEN-}" "${2-}"; }
tools() { for name; do tool "$name" && printf ,; done; }

case $mode in
broken) echo "bad token ${TOKEN-}" >&2 && exit 3 ;;
mute) exec sleep 300 ;;
noisy) printf 'Welcome!\n\377\376\n[1]\n' && head -c 300000 /dev/zero >&2 ;;
family) trap '' TERM && { sleep 300 & } && echo $! >"$folder/grandchild" ;;
esac

while read -r line; do
    printf '%s\n' "$line" >>"$folder/requests"
    [ "$mode" = noisy ] && echo '{"level":"info","message":"got a line"}'
    id=${line#*\"id\":} && id=${id%%,*}
    case $mode:$line in
    modern:*'"initialize"'*) refuse -32022 "no handshake here" ;;
    modern:*'"server/discover"'*)
        reply '{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"ttlMs":0,"cacheScope":"private"}' ;;
    full:*'"initialize"'*)
        reply '{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"prompts":{},"resources":{}},"serverInfo":{"name":"fake","version":"1"}}' ;;
    full:*'"tools/list"'*) reply "{\"tools\":[$(tools form hang)$(tool form_to_read ',"annotations":{"readOnlyHint":true}')]}" ;;
    # Sends the form in FOLDER, and answers the call once the client has answered that.
    full:*'"name":"form'*)
        asking=$id && printf '{"jsonrpc":"2.0","id":"f","method":"elicitation/create","params":%s}\n' "$(cat "$folder/form")" ;;
    full:*'"action"'*) id=$asking && say thanks ;;
    *'"prompts/list"'*) reply '{"prompts":[{"name":"plan trip","arguments":[{"name":"city","required":true},{"name":"mood"}]}]}' ;;
    *'"prompts/get"'*) reply '{"messages":[{"role":"user","content":{"type":"text","text":"Plan it. See @notes.txt"}}]}' ;;
    *'"resources/list"'*) reply '{"resources":[{"uri":"memo://1","name":"first","description":"A memo."}],"nextCursor":"p2"}' ;;
    *'"resources/templates/list"'*) reply '{"resourceTemplates":[{"uriTemplate":"memo://{id}","name":"any"}]}' ;;
    *'"resources/read"'*) reply "{\"contents\":[{\"uri\":\"memo://1\",\"text\":\"Use ${TOKEN-}\"}]}" ;;
    listing:*'"initialize"'*)
        reply '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"fake","version":"1"},"instructions":"Go gently."}' ;;
    listing:*'"tools/list"'*) reply "$(cat "$folder/list")" ;;
    *'"initialize"'*)
        reply '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"fake","version":"1"}}' ;;
    *'"cursor":"2"'*) reply "{\"tools\":[$(tools ${grown:+"$grown"} 'odd name' 'odd,name')$(tool last)]}" ;;
    *'"tools/list"'*)
        first=$(tools env token result die hang refuse grow)$(tool pair ',"annotations":{"readOnlyHint":true}')
        reply "{\"nextCursor\":\"2\",\"tools\":[$first]}" ;;
    *'"name":"env"'*) say "$(env | cut -d= -f1 | tr '\n' ' ') in $PWD" ;;
    *'"name":"token"'*) printf '%s\n' "${TOKEN-}" >>"$folder/tokens" && say "${TOKEN-} for ${WHO-}" ;;
    *'"name":"result"'*) reply "$(cat "$folder/result")" ;;
    *'"name":"die"'*) echo "out of cheese, with ${TOKEN-}" >&2 && exit 7 ;;
    *'"name":"hang"'*) ;;
    *'"name":"refuse"'*) refuse -32602 "not with ${TOKEN-}" ;;
    *'"name":"grow"'*)
        grown=new && echo '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}' && say grown ;;
    # Answers only once two calls are under way.
    *'"name":"pair"'*) if [ "${held-}" ]; then say second && id=$held && say first; else held=$id; fi ;;
    *'"name":"odd name"'*) say odd ;;
    *'"tools/call"'*) say ok ;;
    esac
done
if [ "$mode" = family ]; then wait; fi
