import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Map;
import java.util.Optional;
import org.apache.kafka.server.log.remote.storage.LogSegmentData;
import org.apache.kafka.server.log.remote.storage.RemoteLogSegmentMetadata;
import org.apache.kafka.server.log.remote.storage.RemoteResourceNotFoundException;
import org.apache.kafka.server.log.remote.storage.RemoteStorageException;
import org.apache.kafka.server.log.remote.storage.RemoteStorageManager;

/**
 * Tiered storage in a directory. Each segment read appends a line to the file "reads", and then
 * sleeps for the number of milliseconds in the file "latency_ms".
 */
public final class FileRemoteStorage implements RemoteStorageManager {
    private Path directory;

    @Override
    public void configure(Map<String, ?> properties) {
        directory = Path.of(properties.get("directory").toString());
    }

    @Override
    public Optional<RemoteLogSegmentMetadata.CustomMetadata> copyLogSegmentData(
            RemoteLogSegmentMetadata segment, LogSegmentData data) throws RemoteStorageException {
        try {
            Files.copy(data.logSegment(), getPath(segment, "LOG"));
            Files.copy(data.offsetIndex(), getPath(segment, IndexType.OFFSET));
            Files.copy(data.timeIndex(), getPath(segment, IndexType.TIMESTAMP));
            Files.copy(data.producerSnapshotIndex(), getPath(segment, IndexType.PRODUCER_SNAPSHOT));
            if (data.transactionIndex().isPresent()) {
                Files.copy(data.transactionIndex().get(), getPath(segment, IndexType.TRANSACTION));
            }
            ByteBuffer epochs = data.leaderEpochIndex();
            byte[] bytes = new byte[epochs.remaining()];
            epochs.get(bytes);
            Files.write(getPath(segment, IndexType.LEADER_EPOCH), bytes);
            return Optional.empty();
        } catch (IOException error) {
            throw new RemoteStorageException(error);
        }
    }

    @Override
    public InputStream fetchLogSegment(RemoteLogSegmentMetadata segment, int start)
            throws RemoteStorageException {
        return fetchLogSegment(segment, start, segment.segmentSizeInBytes() - 1);
    }

    @Override
    public InputStream fetchLogSegment(RemoteLogSegmentMetadata segment, int start, int end)
            throws RemoteStorageException {
        try {
            Files.writeString(
                    directory.resolve("reads"),
                    segment.topicIdPartition() + "\n",
                    StandardOpenOption.APPEND);
            Thread.sleep(Long.parseLong(Files.readString(directory.resolve("latency_ms"))));
            byte[] bytes = Files.readAllBytes(getPath(segment, "LOG"));
            return new ByteArrayInputStream(bytes, start, end - start + 1);
        } catch (IOException | InterruptedException error) {
            throw new RemoteStorageException(error);
        }
    }

    @Override
    public InputStream fetchIndex(RemoteLogSegmentMetadata segment, IndexType type)
            throws RemoteStorageException {
        try {
            return Files.newInputStream(getPath(segment, type));
        } catch (IOException error) {
            throw new RemoteResourceNotFoundException(error);
        }
    }

    /** The test deletes the whole directory. */
    @Override
    public void deleteLogSegmentData(RemoteLogSegmentMetadata segment) {}

    @Override
    public void close() {}

    private Path getPath(RemoteLogSegmentMetadata segment, Object extension) {
        return directory.resolve(segment.remoteLogSegmentId().id() + "." + extension);
    }
}
