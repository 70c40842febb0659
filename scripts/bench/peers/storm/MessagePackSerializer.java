import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import net.minidev.json.JSONValue;
import org.apache.storm.multilang.BoltMsg;
import org.apache.storm.multilang.ISerializer;
import org.apache.storm.multilang.ShellMsg;
import org.apache.storm.multilang.SpoutMsg;
import org.apache.storm.task.TopologyContext;
import org.msgpack.core.MessagePack;
import org.msgpack.core.MessagePacker;
import org.msgpack.core.MessageUnpacker;

/** Storm's end of streamparse's msgpack option, which neither of them ships. For bolts only. */
public final class MessagePackSerializer implements ISerializer {
    private transient MessagePacker packer;
    private transient MessageUnpacker unpacker;

    @Override
    public void initialize(OutputStream toChild, InputStream fromChild) {
        packer = MessagePack.newDefaultPacker(toChild);
        unpacker = MessagePack.newDefaultUnpacker(fromChild);
    }

    @Override
    public Number connect(Map<String, Object> conf, TopologyContext task) throws IOException {
        Object context = JSONValue.parse(task.toJSONString());
        send(Map.of("conf", conf, "context", context, "pidDir", task.getPIDDir()));
        return (Number) ((Map<?, ?>) unpack()).get("pid");
    }

    @Override
    @SuppressWarnings("unchecked")
    public ShellMsg readShellMsg() throws IOException {
        ShellMsg message = new ShellMsg();
        message.setStream("default");
        message.setNeedTaskIds(true);
        for (int n = unpacker.unpackMapHeader(); n > 0; n--) {
            switch (unpacker.unpackString()) {
                case "command" -> message.setCommand((String) unpack());
                case "id" -> message.setId(unpack());
                case "stream" -> message.setStream((String) unpack());
                case "task" -> message.setTask((Long) unpack());
                case "msg" -> message.setMsg((String) unpack());
                case "tuple" -> message.setTuple((List<Object>) unpack());
                case "anchors" -> message.setAnchors((List<String>) unpack());
                case "need_task_ids" -> message.setNeedTaskIds((Boolean) unpack());
                default -> unpacker.skipValue();
            }
        }
        return message;
    }

    @Override
    public void writeBoltMsg(BoltMsg tuple) throws IOException {
        packer.packMapHeader(5).packString("task").packLong(tuple.getTask());
        member("id", tuple.getId());
        member("comp", tuple.getComp());
        member("stream", tuple.getStream());
        member("tuple", tuple.getTuple());
        packer.flush();
    }

    @Override
    public void writeTaskIds(List<Integer> tasks) throws IOException {
        send(tasks);
    }

    @Override
    public void writeSpoutMsg(SpoutMsg message) {
        throw new UnsupportedOperationException("For bolts only");
    }

    private void send(Object value) throws IOException {
        pack(value);
        packer.flush();
    }

    private void member(String name, Object value) throws IOException {
        packer.packString(name);
        pack(value);
    }

    private void pack(Object value) throws IOException {
        if (value == null) {
            packer.packNil();
        } else if (value instanceof List<?> list) {
            packer.packArrayHeader(list.size());
            for (Object item : list) {
                pack(item);
            }
        } else if (value instanceof Map<?, ?> map) {
            packer.packMapHeader(map.size());
            for (Map.Entry<?, ?> entry : map.entrySet()) {
                member(entry.getKey().toString(), entry.getValue());
            }
        } else if (value instanceof Boolean flag) {
            packer.packBoolean(flag);
        } else if (value instanceof Double number) {
            packer.packDouble(number);
        } else if (value instanceof Number number) {
            packer.packLong(number.longValue());
        } else {
            packer.packString(value.toString());
        }
    }

    private Object unpack() throws IOException {
        switch (unpacker.getNextFormat().getValueType()) {
            case STRING:
                return unpacker.unpackString();
            case INTEGER:
                return unpacker.unpackLong();
            case BOOLEAN:
                return unpacker.unpackBoolean();
            case ARRAY:
                List<Object> list = new ArrayList<>();
                for (int n = unpacker.unpackArrayHeader(); n > 0; n--) {
                    list.add(unpack());
                }
                return list;
            case MAP:
                Map<Object, Object> map = new HashMap<>();
                for (int n = unpacker.unpackMapHeader(); n > 0; n--) {
                    map.put(unpack(), unpack());
                }
                return map;
            default:
                unpacker.unpackNil();
                return null;
        }
    }
}
